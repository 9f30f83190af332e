name: spin

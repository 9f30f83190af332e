name: event

name: callback

name: poll

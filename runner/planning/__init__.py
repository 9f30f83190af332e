"""From the command line and YAML files to a plan of checked cells."""

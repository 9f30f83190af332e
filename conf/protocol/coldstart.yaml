name: coldstart

"""What runs on the machine that has the device: a host, its workers and their engines."""

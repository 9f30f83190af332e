"""Speed and calibration, as ratios taken side by side. Run with `make bench`."""

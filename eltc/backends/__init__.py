"""Target files, and a folder for each kind of hardware with its schedule, its legalization and its flags."""

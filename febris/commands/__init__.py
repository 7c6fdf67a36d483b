"""What each command does. `febris.cli` imports one only when it is run."""

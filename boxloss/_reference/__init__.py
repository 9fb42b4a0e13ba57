"""The second copy of each formula and rule, in plain PyTorch. Arguments here are checked."""

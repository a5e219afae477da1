"""What the user asks, from the options that the analyses share: the box, conditions, tolerances and requirements."""

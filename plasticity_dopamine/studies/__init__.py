"""Many runs from one file: planning, checking and launching them."""

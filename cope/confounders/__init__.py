"""What is known of U? Its distribution, whether it lasts, and models of it."""

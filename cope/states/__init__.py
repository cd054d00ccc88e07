"""What must be conditioned on? The features Φ(s, a, u), and their linear algebra."""

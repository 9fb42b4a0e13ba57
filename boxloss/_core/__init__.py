"""What a call means, apart from how it runs."""

"""How a call runs: one description per operator, one router, and the backends."""

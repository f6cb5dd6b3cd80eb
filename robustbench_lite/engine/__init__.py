"""Running one attack against one model, under the referee."""

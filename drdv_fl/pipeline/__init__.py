"""The one way from replies to a recorded draft, and the routes to it that need no Flower."""

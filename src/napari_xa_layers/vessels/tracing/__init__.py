"""Lines along vessels, and the one router that finds them."""

"""What a user hands to the adapter checks, and four adapters that pass them."""

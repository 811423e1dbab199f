"""Every kind of optimizer as a search that proposes trials."""

"""A latent class model of the confounder, fitted from its proxies."""

"""The answers that the site's search box and picker give."""

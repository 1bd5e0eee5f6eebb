"""What each mask does to the answers of a real model."""

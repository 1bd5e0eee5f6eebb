"""``guidecheck try``: is the user's own constraint enforced? See docs/try.md."""

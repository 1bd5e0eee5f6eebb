"""The middleware, which finds the constraint in each request to the server of any release."""

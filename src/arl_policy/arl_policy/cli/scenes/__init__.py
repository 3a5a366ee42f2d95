"""The actions of `arl scene`, one to a module. Each has `main(given)`."""

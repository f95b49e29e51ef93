"""What the explorer's page shows of a collection, and the steps that it can take back."""

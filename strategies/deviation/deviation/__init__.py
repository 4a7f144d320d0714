"""A Flower App that trains with FedAvg and pays each hospital for its data."""

"""Reading a party's rows in batches, and counting the patients among them."""

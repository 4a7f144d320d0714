"""Reading a party's rows in batches, and counting them under a key."""

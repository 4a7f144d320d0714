"""The signed, append-only record of allocations, approvals and payments."""

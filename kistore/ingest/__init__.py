"""All that changes a store: adding, signing statements, erasing, and editing the policy."""

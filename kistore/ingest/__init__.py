"""Local changes to a store: adding results, signing statements, erasing, and editing trust."""

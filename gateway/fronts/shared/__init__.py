"""What the fronts have in common that translate another API to chat and back."""

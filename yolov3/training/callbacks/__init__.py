"""What happens beside the training loop: progress, history, curves, TensorBoard, early stopping."""

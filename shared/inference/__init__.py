"""Running a trained model, with numpy alone."""

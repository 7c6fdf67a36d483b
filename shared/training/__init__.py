"""What every trained model shares: tables, splits, learners, certified cuts and reports."""

"""What every HTTP service needs: access control, audit, health and errors."""

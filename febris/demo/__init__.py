"""A simulated hospital and a stand-in EHR."""

"""From what the user wrote (a Spec) to what it means (a Study) and the code it names (Models)."""

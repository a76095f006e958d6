"""What a journalled step calls in place of whatever would come out differently when the step runs again."""

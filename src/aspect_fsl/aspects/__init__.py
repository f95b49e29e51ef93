"""From evidence to an `Aspect`: values, examples, labels, marks or text. And its saved form."""

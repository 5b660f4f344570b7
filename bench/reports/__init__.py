"""Tables, figures and pages, rendered from results/ alone. Nothing here imports torch."""

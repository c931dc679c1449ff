"""Google's `generateContent` protocol, on the Gemini API and on Vertex AI."""

UNSIGNED = "skip_thought_signature_validator"
"""Google's stand-in for the signature of a call that another model made."""

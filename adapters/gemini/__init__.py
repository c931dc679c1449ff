"""Google's `generateContent` protocol, on the Gemini API and on Vertex AI."""

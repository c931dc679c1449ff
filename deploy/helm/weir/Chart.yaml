apiVersion: v2
name: weir
description: A gateway that makes every LLM backend behave like one correct OpenAI API.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"

"""The one set of models behind the CRDs, the OpenAPI document and the SDK."""

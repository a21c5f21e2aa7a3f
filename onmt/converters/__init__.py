"""Other toolkits' models: Hugging Face's and Marian's in, and CTranslate2's out."""

mode: none
sp_model_path: subwords-df5ce18a418e.model

mode: none
sp_model_path: subwords-9c93acbcf240.model

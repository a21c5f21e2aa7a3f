mode: none
sp_model_path: subwords-7de5576725eb.model

import pandas as pd
from sklearn import compose, ensemble, impute, pipeline, preprocessing

import withstand as ws

X, X_new = pd.read_csv("parts.csv"), pd.read_csv("new_parts.csv")
y, y_new = X.pop("grade"), X_new.pop("grade")
encoder = (preprocessing.OneHotEncoder(), ["site"])
columns = compose.make_column_transformer(encoder, remainder=impute.SimpleImputer())
ordinary = pipeline.make_pipeline(columns, ensemble.GradientBoostingClassifier(random_state=0)).fit(X, y)
instruments = ws.Columns.from_toml("parts.toml")
robust = ws.RobustBoostingClassifier(instruments).fit(X, y)

before, after = (ws.audit(model, X_new, y_new, instruments, rho=0.01) for model in (ordinary, robust))
print(before, before.features().iloc[:, :3], ws.compare(after, before), sep="\n\n")
after.save("report", requirements="probabilistic>=0.85", baselines={"Pipeline": before}, groups=X_new.site)
ws.save(ordinary, "pipeline.withstand")

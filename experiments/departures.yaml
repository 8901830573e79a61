# How each model, as the default recipe runs it, differs from its paper. The manual's tables show these beside its results.
# Every model also differs in its training and often in its size; a class's docstring gives the details.
hysae_e: identity_start on WikiPeople
hysae_i: identity_start on WikiPeople
hysae_2d: no code is published, so this is our reading
m_transh: no constraints
rae: no constraints; one joint loss
nalp: no negatives with a wrong role
tnalp_plus: no negatives with a wrong role
n_cp: init
n_tucker: init; GETD's frame
getd: init
hsimple: init
hype: init; stride 1
ram: init; balanced
poskhg: init; balanced; one rotation per slot
s2s: init; a short search, and no restart after it
hypermln: init; relative; no restart between rounds
reale: init
rd_mpnn: message_scale; answers hidden from the encoder; 16 filters for 200
enhance: no update of the relation, as in its code
hyconve: candidates share dropout masks
metanir: far smaller; every part is trained
metanir_walks: "ours: MetaNIR and counts of walks"
neuinfer: no negatives with a wrong key
hinge: no negatives with a wrong key
stare: answers hidden from the encoder; also ranks values
gran: 2 layers for 12
hahe: 2 layers for 12; facts share one first vector
shrinke: also ranks values
maker: MetaNIR's role graph and virtual entity
ingram: virtual entity; inverse roles; smaller
witness: ours, and an ensemble

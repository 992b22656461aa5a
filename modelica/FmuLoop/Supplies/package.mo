within FmuLoop;
package Supplies "DC supplies"
end Supplies;
